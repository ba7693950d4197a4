"""One run over histories, for crawls, Python and commands. It knows nothing of Scrapy."""
