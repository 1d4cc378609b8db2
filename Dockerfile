FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends bubblewrap ca-certificates git tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 1000 team \
    && install -d -o team -g team /state /work
COPY --from=build /source/target/release/triggerfish-team /usr/local/bin/
USER 1000:1000
# Below the mount point, because the state folder must belong to the user, and a volume's root seldom does.
ENV TRIGGERFISH_TEAM_HOME=/state/home
WORKDIR /work
# tini passes signals on to `run`, and reaps the daemon, which `run` detaches.
ENTRYPOINT ["tini", "--", "triggerfish-team"]
CMD ["--help"]
