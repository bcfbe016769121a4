# The arena as an Agones game server. From the repository's root:
#   docker build -f deploy/Dockerfile -t retick-arena .
FROM rust:1.95-bookworm AS build
RUN apt-get update && apt-get install -y --no-install-recommends protobuf-compiler libprotobuf-dev
WORKDIR /source
COPY . .
RUN cargo build --release --locked -p arena --features agones

FROM debian:bookworm-slim
COPY --from=build /source/target/release/arena /usr/local/bin/arena
USER 65534:65534
EXPOSE 4433/udp 9100/tcp
ENTRYPOINT ["arena", "serve", "--address", "0.0.0.0:4433"]
