#!/bin/sh
# Makes edgeids's topics, accounts and ACLs on Kafka. It needs Kafka's own tools on the PATH.
#
#   BOOTSTRAP=host:9093 ADMIN=admin.properties kafka.sh centre
#   BOOTSTRAP=host:9093 ADMIN=admin.properties kafka.sh gateway NAME GROUP FOLDER
#
# FOLDER is the one that `edgeids enroll` wrote. ACLs cover topics, not keys, so every gateway that may write
# to a topic can speak for the others. Give those that must not their own topics, with `topic` in their settings.
set -eu
kafka() { tool=$1; shift; "kafka-$tool.sh" --bootstrap-server "$BOOTSTRAP" --command-config "$ADMIN" "$@"; }
allow() { who=$1; shift; kafka acls --add --allow-principal "User:$who" "$@"; }

case $1 in
centre)
    for topic in flows alerts samples samples.thinned feedback labels; do
        kafka topics --create --if-not-exists --topic "edgeids.$topic" --partitions 8
    done
    for topic in models status; do # Only the latest of each key matters.
        kafka topics --create --if-not-exists --topic "edgeids.$topic" --partitions 1 --config cleanup.policy=compact
    done
    allow trainer --operation All --resource-pattern-type prefixed --topic edgeids --group edgeids-trainer- --group edgeids-aggregate
    allow responder --operation Read --topic edgeids.alerts
    allow responder --operation Read --resource-pattern-type prefixed --group edgeids-openflow- --group edgeids-nftables-
    ;;
gateway)
    kafka configs --alter --entity-type users --entity-name "$2" --add-config-file "$4/kafka-account.properties"
    allow "$2" --operation Write --topic edgeids.flows --topic edgeids.alerts --topic edgeids.samples --topic edgeids.feedback --topic edgeids.status
    allow "$2" --operation Read --topic edgeids.flows --topic edgeids.labels --topic edgeids.models --group "edgeids-agent-$2" --group "edgeids-agents-$3"
    ;;
*)
    echo "usage: $0 centre | gateway NAME GROUP FOLDER" >&2
    exit 2
    ;;
esac
