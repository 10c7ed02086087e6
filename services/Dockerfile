# One image for every command. Build it from the repository's root: docker build -f services/Dockerfile .
FROM python:3.12-slim AS build
COPY . /source
RUN python -m venv /opt/stream-cp && /opt/stream-cp/bin/pip install --no-cache-dir "/source[fast,registry,s3,serve]"

FROM python:3.12-slim
COPY --from=build /opt/stream-cp /opt/stream-cp
# A new volume takes the owner of the folder that it is mounted on.
RUN useradd --uid 10001 --user-group --home-dir /data stream-cp \
    && install -d -o stream-cp -g stream-cp /data /data/demo /data/models /data/state
ENV PATH=/opt/stream-cp/bin:$PATH PYTHONUNBUFFERED=1
USER 10001:10001
WORKDIR /data
ENTRYPOINT ["stream-cp"]
