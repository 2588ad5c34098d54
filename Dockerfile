FROM python:3.12-slim AS build
WORKDIR /source
COPY pyproject.toml constraints.txt README.md ./
COPY scheduler scheduler
RUN python -m venv /opt/cronce \
    && /opt/cronce/bin/pip install --no-cache-dir --constraint constraints.txt .

FROM python:3.12-slim
RUN useradd --uid 10001 --create-home cronce \
    && install -d -o cronce -g cronce /app
COPY --from=build /opt/cronce /opt/cronce
ENV PATH=/opt/cronce/bin:$PATH PYTHONUNBUFFERED=1
WORKDIR /app
COPY config config
COPY jobs jobs
# A number, so that Kubernetes can verify runAsNonRoot.
USER 10001
ENTRYPOINT ["cronce"]
CMD ["start"]
