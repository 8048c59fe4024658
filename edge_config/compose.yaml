# The centre: Mosquitto and the trainer. Beside this file it needs mosquitto/certs/, mosquitto/passwords,
# ca.pem and trainer-password, made as in docs/deploy.md. The broker's certificate must name "broker" as well.
#
# After a change to any of them: docker compose run --rm files && docker compose kill --signal HUP broker
services:
  # On the host, the key and the passwords are private to whoever made them, and neither program runs as that user.
  # So each gets a copy of its own.
  files:
    image: eclipse-mosquitto:2
    user: root
    network_mode: none
    entrypoint: [sh, -ec]
    command:
      - |
        cp -RL /host/mosquitto/. /for-broker
        cp -L /host/trainer.toml /host/ca.pem /host/trainer-password /for-trainer
        chmod -R go= /for-broker /for-trainer
        chown -R 1883:1883 /for-broker
        chown -R 1000:1000 /for-trainer
    volumes:
      - .:/host:ro
      - broker-files:/for-broker
      - trainer-files:/for-trainer

  broker:
    image: eclipse-mosquitto:2
    restart: unless-stopped
    command: [mosquitto, -c, /etc/mosquitto/mosquitto.conf]
    working_dir: /mosquitto/data
    ports: ["8883:8883"]
    volumes:
      - broker-files:/etc/mosquitto:ro
      - broker:/mosquitto/data
    depends_on:
      files: {condition: service_completed_successfully}

  trainer:
    build:
      context: ..
      dockerfile_inline: |
        FROM python:3.11-slim
        COPY . /source
        RUN pip install --no-cache-dir --constraint /source/requirements.lock '/source[trainer,notify]' \
         && useradd --create-home --uid 1000 edgeids && install -d -m 700 -o edgeids /state
        USER edgeids
        ENTRYPOINT ["edgeids"]
    restart: unless-stopped
    command: [trainer]
    environment:
      EDGEIDS_CONFIG: /etc/edgeids/trainer.toml
      EDGEIDS_BROKER: mqtts://broker
      EDGEIDS_STATE_DIR: /state
      EDGEIDS_CONSOLE: 0.0.0.0:8470
    ports: ["127.0.0.1:8470:8470"]
    volumes:
      - trainer-files:/etc/edgeids:ro
      - trainer:/state
    depends_on: [broker]

volumes:
  broker:
  broker-files:
  trainer:
  trainer-files:
