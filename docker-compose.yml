# Redis, the example's job board, and its spider on a schedule. A day on the board lasts a minute.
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

  board:
    build: &example
      context: .
      dockerfile: example_project/Dockerfile
    init: true
    command: python board.py --host 0.0.0.0 --day-length 60
    restart: unless-stopped

  spider:
    build: *example
    init: true
    # A shell passes no signal on, and runs a trap only while it is in `wait`.
    command:
      - sh
      - -c
      - |
        trap 'kill "$$crawl" "$$pause" 2>/dev/null; wait; exit 0' TERM INT
        while true; do
          sleep 60 & pause=$$!
          scrapy crawl salaries -o "$$FEEDS_DIR/salaries.jl" & crawl=$$!
          wait
        done
    stop_grace_period: 1m
    environment:
      BOARD_URL: http://board:8765
      DEDUP_STORE: redis://redis:6379/0
      FEEDS_DIR: /feeds
      NOTIFY_URL: ${NOTIFY_URL:-}
    volumes:
      - feeds:/feeds
    depends_on:
      board:
        condition: service_started
      redis:
        condition: service_healthy
    restart: unless-stopped

volumes:
  history:
  feeds:
