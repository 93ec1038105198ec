# From the repository's root: docker build --file deploy/Dockerfile --tag plimsoll .
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --locked --release --features temporal

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates tzdata \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 1000 plimsoll
COPY --from=build /source/target/release/plimsoll /usr/local/bin/
USER plimsoll
WORKDIR /project
ENTRYPOINT ["plimsoll"]
CMD ["serve"]
