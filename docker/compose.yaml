# From the top of the checkout: MODELS=/path/to/models docker compose -f docker/compose.yaml up
services:
  onnxd:
    image: onnxd
    build:
      context: ..
      dockerfile: docker/Dockerfile
    ports:
      - "127.0.0.1:8501:8501"
      - "127.0.0.1:8500:8500"
    volumes:
      - "${MODELS:-../config/demo}:/models:ro"
    environment:
      ONNXD_LOG_FORMAT: json
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    restart: unless-stopped
    stop_grace_period: 75s # longer than the request deadline
