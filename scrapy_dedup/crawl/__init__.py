"""The Scrapy side: add-on, settings, pipeline and delivery tracking."""
