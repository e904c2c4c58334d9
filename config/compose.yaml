# MILLRACE_REQUIREPASS=... docker compose -f config/compose.yaml up -d
name: millrace

services:
  millrace:
    build: ..
    image: millrace
    restart: unless-stopped
    # Variables, unlike flags, also reach the image's health check.
    environment:
      MILLRACE_REQUIREPASS: ${MILLRACE_REQUIREPASS:?choose a password}
    # Remove 127.0.0.1 to let other hosts in.
    ports:
      - 127.0.0.1:6379:6379
      - 127.0.0.1:8080:8080
    volumes:
      - data:/data
    read_only: true
    cap_drop: [ALL]
    security_opt: [no-new-privileges:true]
    ulimits:
      nofile: 65536
    stop_grace_period: 1m

volumes:
  data:
