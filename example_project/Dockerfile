FROM python:3.13-slim
WORKDIR /app
COPY pyproject.toml README.md LICENSE ./
COPY scrapy_dedup scrapy_dedup
RUN pip install --no-cache-dir . apprise
COPY example_project example_project
WORKDIR /app/example_project
