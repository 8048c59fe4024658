#!/bin/sh
# Makes edgeids's topics, accounts and ACLs on Kafka. It needs Kafka's own tools on the PATH, and
# BOOTSTRAP=host:9093 and ADMIN=admin.properties in the environment. Accounts use SCRAM-SHA-512.
#
#   kafka.sh centre [FOLDER]              the topics, and the accounts `trainer` and `responder`. It writes their
#                                         passwords to FOLDER, and leaves an account that exists as it is
#   kafka.sh gateway NAME GROUP FOLDER    FOLDER is the one that `edgeids enroll` wrote
#   kafka.sh subscriber NAME FOLDER       reads alerts, in the consumer group edgeids-subscriber-NAME
#   kafka.sh remove NAME                  a gateway's or a subscriber's account and ACLs
#
# ACLs cover topics, not keys, so every gateway that may write to a topic can speak for the others.
# Give those that must not their own topics, with `topic` in their settings.
set -eu

kafka() {
    tool=$1
    shift
    "kafka-$tool.sh" --bootstrap-server "$BOOTSTRAP" --command-config "$ADMIN" "$@"
}

allow() {
    user=$1
    shift
    kafka acls --add --allow-principal "User:$user" "$@"
}

# NAME FILE. The password is in a file, so that it never shows in `ps`.
set_password() {
    kafka configs --alter --entity-type users --entity-name "$1" --add-config-file "$2"
}

# NAME FOLDER
make_account() (
    umask 077
    mkdir -p "$2"
    [ -s "$2/$1-password" ] || od -An -N24 -tx1 /dev/urandom | tr -d ' \n' >"$2/$1-password"
    properties=$(mktemp)
    trap 'rm -f "$properties"' EXIT
    echo "SCRAM-SHA-512=password=$(cat "$2/$1-password")" >"$properties"
    set_password "$1" "$properties"
    echo "The password of $1 is in $2/$1-password."
)

case "${1:-} $#" in
"centre 1" | "centre 2")
    for topic in flows alerts samples samples.thinned feedback labels blocks; do
        kafka topics --create --if-not-exists --topic "edgeids.$topic" --partitions 8
    done
    for topic in models status; do # Only the latest of each key matters.
        kafka topics --create --if-not-exists --topic "edgeids.$topic" --partitions 1 --config cleanup.policy=compact
    done
    accounts=$(kafka configs --describe --entity-type users)
    for name in trainer responder; do
        case $accounts in
        *"SCRAM credential configs for user-principal '$name'"*) echo "The account $name exists." ;;
        *) make_account "$name" "${2:-.}" ;;
        esac
    done
    allow trainer --operation All --resource-pattern-type prefixed --topic edgeids --group edgeids-trainer- --group edgeids-aggregate
    allow responder --operation Read --topic edgeids.alerts --topic edgeids.labels
    allow responder --operation Write --topic edgeids.blocks
    allow responder --operation Read --resource-pattern-type prefixed --group edgeids-openflow- --group edgeids-nftables-
    ;;
"gateway 4")
    set_password "$2" "$4/kafka-account.properties"
    allow "$2" --operation Write --topic edgeids.flows --topic edgeids.alerts --topic edgeids.samples --topic edgeids.feedback --topic edgeids.status
    allow "$2" --operation Read --topic edgeids.flows --topic edgeids.labels --topic edgeids.models --group "edgeids-agent-$2" --group "edgeids-agents-$3"
    ;;
"subscriber 3")
    set_password "$2" "$3/kafka-account.properties"
    allow "$2" --operation Read --topic edgeids.alerts --group "edgeids-subscriber-$2"
    ;;
"remove 2")
    # The ACLs go too, since a connection that is open outlasts its account.
    topics=$(for topic in flows alerts samples feedback status labels models; do echo "--topic edgeids.$topic"; done)
    groups=$(kafka acls --list --principal "User:$2" | sed -n 's/.*resourceType=GROUP, name=\([^,]*\),.*/--group \1/p')
    # shellcheck disable=SC2086
    kafka acls --remove --force --allow-principal "User:$2" --operation Write $topics
    # shellcheck disable=SC2086
    kafka acls --remove --force --allow-principal "User:$2" --operation Read $topics $groups
    kafka configs --alter --entity-type users --entity-name "$2" --delete-config SCRAM-SHA-512
    ;;
*)
    echo "usage: $0 centre [FOLDER] | gateway NAME GROUP FOLDER | subscriber NAME FOLDER | remove NAME" >&2
    exit 2
    ;;
esac
