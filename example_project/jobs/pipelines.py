from scrapy.exceptions import NotConfigured


def describe(job):
    """One line about a new, changed or gone job."""
    line = f"{job.get('status', 'new').capitalize()}: {job['title']} at {job['company']}"
    salary = job.get("changes", {}).get("salary", {})
    if "old" in salary:
        return f"{line}, salary {salary['old']:,} -> {salary['new']:,}"
    return line


class Notify:
    """Sends each item to NOTIFY_URL with Apprise (`pip install apprise`).

    A failed send raises, so the item is not recorded and the next run sends it. The class has no
    `close_spider`: with one, it might be holding a batch, and an error would repeat earlier items.
    """

    def __init__(self, url):
        import apprise  # only needed once a URL is set

        self.services = apprise.Apprise()
        if not self.services.add(url):
            raise ValueError("NOTIFY_URL is not an Apprise URL, such as json://localhost/notify.")

    @classmethod
    def from_crawler(cls, crawler):
        if not crawler.settings["NOTIFY_URL"]:
            raise NotConfigured
        return cls(crawler.settings["NOTIFY_URL"])

    async def process_item(self, item):
        # Apprise reports a failure by its result, and does not raise.
        if not await self.services.async_notify(title="Job board", body=describe(item)):
            raise ConnectionError("The notification was not sent.")
        return item
