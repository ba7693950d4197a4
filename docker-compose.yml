# Redis, and the example spider on a schedule. A day on the example's job board lasts a minute.
services:
  redis:
    image: redis:8-alpine
    command: redis-server --appendonly yes --maxmemory-policy noeviction
    ports:
      - "127.0.0.1:6379:6379"
    volumes:
      - history:/data
    healthcheck:
      test: redis-cli ping | grep -q PONG
      interval: 2s
      timeout: 2s
      retries: 30
    restart: unless-stopped

  spider:
    build:
      context: .
      dockerfile: example_project/Dockerfile
    init: true
    command:
      - sh
      - -c
      - |
        python board.py --day-length 60 &
        sleep 1
        while true; do
          scrapy crawl jobs -o "$$FEEDS_DIR/jobs.jl"
          sleep 60
        done
    environment:
      DEDUP_STORE: redis://redis:6379/0
      FEEDS_DIR: /feeds
    volumes:
      - feeds:/feeds
    depends_on:
      redis:
        condition: service_healthy
    restart: unless-stopped

volumes:
  history:
  feeds:
