# The centre: Mosquitto and the trainer. Beside this file it needs mosquitto/certs/, mosquitto/passwords,
# ca.pem and trainer-password, made as in docs/deploy.md. The broker's certificate must name "broker" as well.
services:
  broker:
    image: eclipse-mosquitto:2
    restart: unless-stopped
    command: [mosquitto, -c, /etc/mosquitto/mosquitto.conf]
    working_dir: /mosquitto/data
    ports: ["8883:8883"]
    volumes:
      - ./mosquitto:/etc/mosquitto:ro
      - broker:/mosquitto/data

  trainer:
    build:
      context: ..
      dockerfile_inline: |
        FROM python:3.11-slim
        COPY . /source
        RUN pip install --no-cache-dir --constraint /source/requirements.lock '/source[trainer]' \
         && useradd --create-home edgeids && install -d -m 700 -o edgeids /state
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
      - ./trainer.toml:/etc/edgeids/trainer.toml:ro
      - ./ca.pem:/etc/edgeids/ca.pem:ro
      - ./trainer-password:/etc/edgeids/trainer-password:ro
      - trainer:/state
    depends_on: [broker]

volumes:
  broker:
  trainer:
