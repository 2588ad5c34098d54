# MongoDB and three identical nodes:
#   docker compose up --build
#   docker compose exec node-a cronce status
# MongoDB has no password here, so its port is not published.
name: cronce

x-node: &node
  build: .
  command: [start, --shutdown-timeout, 45s]
  # Longer than the shutdown timeout and the jobs' kill_grace together.
  stop_grace_period: 1m
  environment:
    CRONCE_MONGO_URI: mongodb://mongo:27017/cronce?replicaSet=cronce
  volumes:
    # The nodes reload the YAML when it changes.
    - ./config:/app/config:ro
    - ./jobs:/app/jobs:ro
  depends_on:
    mongo:
      condition: service_healthy
  restart: unless-stopped

services:
  mongo:
    image: mongo:8.0
    # A replica set of one, because change streams need a replica set.
    command: [mongod, --replSet, cronce, --bind_ip_all, --quiet]
    environment:
      # The image sets this to 0, with which MongoDB 8 does not start on Linux 6.19 and later.
      GLIBC_TUNABLES: glibc.pthread.rseq=1
    healthcheck:
      # The first check also forms the replica set.
      test:
        - CMD
        - mongosh
        - --quiet
        - --eval
        - >-
          try { rs.status() }
          catch { rs.initiate({_id: "cronce", members: [{_id: 0, host: "mongo:27017"}]}) };
          quit(db.hello().isWritablePrimary ? 0 : 1)
      interval: 5s
      timeout: 10s
      retries: 12
      start_period: 30s
    stop_grace_period: 30s
    volumes:
      - mongo-data:/data/db
    restart: unless-stopped

  # A node's name is its host's.
  node-a:
    <<: *node
    hostname: node-a
  node-b:
    <<: *node
    hostname: node-b
  node-c:
    <<: *node
    hostname: node-c

volumes:
  mongo-data:
