# Redis and three Roost processes that form one gateway. See docs/cluster.md.
name: roost

x-roost: &roost
  build: .
  init: true
  restart: unless-stopped
  stop_grace_period: 30s
  env_file: .env # REDIS_PASSWORD, the model's key, bot tokens
  configs: [{ source: roost, target: /data/roost.toml }]
  depends_on:
    redis: { condition: service_healthy }

x-shared:
  - &agents agents:/data/agents
  - &rooms rooms:/data/rooms
  - &skills skills:/data/skills
  - &media media:/data/media

services:
  redis:
    image: redis:8-alpine
    restart: unless-stopped
    command:
      - redis-server
      - --requirepass
      - &password ${REDIS_PASSWORD:?put one in .env, as from openssl rand -hex 24}
      - --appendonly
      - "yes"
      - --appendfsync
      - always
      - --maxmemory-policy
      - noeviction
    environment: { REDISCLI_AUTH: *password }
    healthcheck:
      test: redis-cli ping | grep -q PONG
      interval: 2s
      start_period: 60s
    volumes: ["redis:/data"]

  roost-1:
    <<: *roost
    hostname: roost-1
    ports: ["127.0.0.1:8765:8765"]
    volumes: ["state-1:/data/state", *agents, *rooms, *skills, *media]

  roost-2:
    <<: *roost
    hostname: roost-2
    ports: ["127.0.0.1:8766:8765"]
    volumes: ["state-2:/data/state", *agents, *rooms, *skills, *media]

  roost-3:
    <<: *roost
    hostname: roost-3
    ports: ["127.0.0.1:8767:8765"]
    volumes: ["state-3:/data/state", *agents, *rooms, *skills, *media]

configs:
  roost: # roost.toml. Here $${NAME} is a variable from .env
    content: |
      [gateway]
      host = "0.0.0.0"

      [store]
      url = "redis://:$${REDIS_PASSWORD}@redis:6379/0"

      # [channels.telegram]
      # token = "$${TELEGRAM_TOKEN}"

volumes:
  redis:
  agents:
  rooms:
  skills:
  media:
  state-1:
  state-2:
  state-3:
