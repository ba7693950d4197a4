"""Telling an item's own page from a page of a listing that holds one item for now.

The two look alike, so this goes by what linked to the page, and by what else its callback gave.
"""

from collections import Counter
from typing import NamedTuple

_FEWEST_ITEM_PAGES = 2


class Link(NamedTuple):
    key: bytes
    callback: object


class Listings:
    def __init__(self) -> None:
        self._next_pages: set[bytes] = set()
        self._listing_pages: set[bytes] = set()
        self._paginating_callbacks: set[object] = set()
        self._item_pages: Counter[object] = Counter()
        self._pages_with_several: Counter[object] = Counter()

    def note_page(self, callback: object, items: int, links: list[Link]) -> None:
        """Learn from what one page gave."""
        if items > 1:
            self._pages_with_several[callback] += 1
        if not links:
            return
        links_by_callback = Counter(link.callback for link in set(links))
        if items > 1 and callback in links_by_callback:
            self._paginating_callbacks.add(callback)
        for link in links:
            leads_on = link.callback == callback or links_by_callback[link.callback] == 1
            if leads_on and items:
                self._listing_pages.add(link.key)
            if leads_on and items + len(links) > 1:
                self._next_pages.add(link.key)

    def note_item_page(self, callback: object) -> None:
        """Count a page that gave one item and nothing else, or was skipped for that."""
        self._item_pages[callback] += 1

    def note_listing_page(self, key: bytes) -> None:
        self._listing_pages.add(key)

    def may_be_next_page(self, key: bytes) -> bool:
        """Whether it was linked as a next page would be: to the same callback, or on its own."""
        return key in self._next_pages

    def is_item_page(self, key: bytes, callback: object) -> bool:
        """Ask at the end of the crawl, about a page that gave one item and nothing else."""
        if key in self._listing_pages or callback in self._paginating_callbacks:
            return False
        item_pages = self._item_pages[callback]
        return item_pages >= _FEWEST_ITEM_PAGES and item_pages > self._pages_with_several[callback]
