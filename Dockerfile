# Builds for the platform that it runs on. With `--platform`, that is the one you name.
ARG BUILDER=rust:1.95
FROM ${BUILDER} AS dependencies
WORKDIR /src
# Naming the target keeps the static linking off the build scripts and macros. Packed relocations save 0.5 MB.
ENV RUSTFLAGS="-C target-feature=+crt-static -C link-arg=-Wl,-z,pack-relative-relocs"
COPY Cargo.toml Cargo.lock ./
COPY tests/testbed/Cargo.toml tests/testbed/
# This layer is reused until one of those files changes.
RUN mkdir src && touch src/lib.rs && echo 'fn main() {}' > src/main.rs \
    && cargo build --locked --release --target "$(rustc --print host-tuple)"

FROM dependencies AS build
COPY src src
RUN touch src/lib.rs src/main.rs \
    && cargo build --locked --release --target "$(rustc --print host-tuple)" \
    && cp target/*/release/taint-evictor /taint-evictor

FROM scratch
COPY --from=build /taint-evictor /taint-evictor
USER 65532:65532
ENTRYPOINT ["/taint-evictor"]
CMD ["run"]
