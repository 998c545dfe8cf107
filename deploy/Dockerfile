# From the top of the repository: docker build -f deploy/Dockerfile -t podloom .
FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo build --release --locked --package podloom

FROM gcr.io/distroless/cc-debian12:nonroot
COPY --from=build /src/target/release/podloom /podloom
USER 65532:65532
ENTRYPOINT ["/podloom"]
