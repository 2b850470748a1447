# Build from the top of the repository: docker build -f docker/Dockerfile -t dfs .
ARG RUST_IMAGE=rust:1.95-bookworm
ARG RUNTIME_IMAGE=debian:bookworm-slim

FROM $RUST_IMAGE AS build
WORKDIR /src
COPY . .
RUN cargo build --release --locked --bin dfs \
    && install -s "${CARGO_TARGET_DIR:-target}/release/dfs" /dfs

FROM $RUNTIME_IMAGE
# A new volume takes its owner and mode from the directory that it is mounted on.
RUN useradd --uid 10001 --user-group --create-home dfs \
    && install -d -o dfs -g dfs -m 700 /data /secret
COPY --from=build /dfs /usr/local/bin/dfs
USER 10001:10001
WORKDIR /home/dfs
ENTRYPOINT ["dfs"]
CMD ["--help"]
