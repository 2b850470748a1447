# From the top of the repository: docker build -f docker/Dockerfile -t dfs .

# The path of a ready binary in the build context. Without it, dfs is compiled.
ARG DFS_BINARY
# A version of Python to have in the image, such as 3 or 3.13. Without it, there is none.
ARG DFS_PYTHON

ARG RUST_IMAGE=rust:1.95-trixie
ARG DEBIAN_IMAGE=debian:trixie-slim
ARG PYTHON_IMAGE=python:${DFS_PYTHON}-slim-trixie

# Variables choose the bases, since Docker's classic builder would pull and build unused stages too.
ARG IF_PYTHON=${DFS_PYTHON:+$PYTHON_IMAGE}
ARG RUNTIME_IMAGE=${IF_PYTHON:-$DEBIAN_IMAGE}
ARG IF_BINARY=${DFS_BINARY:+$RUNTIME_IMAGE}

FROM ${IF_BINARY:-$RUST_IMAGE} AS build
ARG DFS_BINARY
WORKDIR /src
COPY . .
RUN if [ -n "$DFS_BINARY" ]; then install "$DFS_BINARY" /dfs; else \
        cargo build --release --locked --bin dfs \
        && install -s "${CARGO_TARGET_DIR:-target}/release/dfs" /dfs; fi

FROM $RUNTIME_IMAGE
COPY --from=build /dfs /usr/local/bin/dfs
# A new volume takes its owner and mode from the directory that it is mounted on.
RUN dfs --version \
    && useradd --uid 10001 --user-group --create-home dfs \
    && install -d -o dfs -g dfs -m 700 /data /cluster
USER 10001:10001
WORKDIR /home/dfs
ENTRYPOINT ["dfs"]
CMD ["--help"]
