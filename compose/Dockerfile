# Built from the repository's root: docker build -f compose/Dockerfile .
FROM python:3.13.7-bookworm AS build
WORKDIR /src
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY agents agents
COPY pipeline pipeline
COPY schemas schemas
RUN python -m venv /opt/fanline && /opt/fanline/bin/pip install --no-cache-dir -c constraints.txt .

FROM python:3.13.7-slim-bookworm
RUN useradd --uid 10001 --no-create-home fanline
COPY --from=build /opt/fanline /opt/fanline
ENV PATH=/opt/fanline/bin:$PATH
USER 10001
CMD ["fanline", "--help"]
