"""What the log says at the start and at the end of a crawl, and the closing stats."""

from typing import TYPE_CHECKING

from scrapy_dedup.crawl.settings import Config
from scrapy_dedup.engine import diagnostics
from scrapy_dedup.engine.pending import Status
from scrapy_dedup.engine.session import Session
from scrapy_dedup.identity.specs import describe
from scrapy_dedup.log import logger

if TYPE_CHECKING:
    from scrapy_dedup.crawl.crawl import Crawl

_CLOSING_STATS = ("recorded", "undelivered", "evicted")
_TOLD_IF_ANY = ("undelivered", "rejected", "evicted", "incomplete_key", "conflicts")


def some(count: int, noun: str) -> str:
    """Such as "1 item" or "2,000 items"."""
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def log_start(config: Config, session: Session, warnings: list[str]) -> None:
    if session.store is None:
        rules = " | ".join(f"[{describe(run.plan.spec)}]" for run in session.runs)
        logger.info("Dropping repeats by %s within this run, with no history.", rules)
        return
    sizes = []
    for run in session.runs:
        size = some(run.known, "item") if run.known else "empty, so all is new"
        sizes.append(f"[{describe(run.plan.spec)}] {size}")
    logger.info(
        "History %r in %s: %s. Remembers %s.%s",
        session.namespace,
        session.store.name,
        " | ".join(sizes),
        config.policy.bounds,
        "" if config.mode == "filter" else f" Mode: {config.mode}.",
    )
    if any(run.known and run.presence and not run.presence.listed for run in session.runs):
        logger.info(
            "This is the first crawl with these spider arguments that looks for gone items, so it "
            "finds none. If an argument differs on every run, start its name with an underscore."
        )
    for warning in warnings:
        logger.warning("%s", warning)


def log_undelivered(crawl: "Crawl", problems: list[str]) -> bool:
    """Say what was not delivered, and why. Returns whether single items met a fault."""
    unidentified = bool(crawl.stats.get_value("dedup/unidentified"))
    if not crawl.config.records:
        return unidentified
    remedy = "The next run offers them again."
    if crawl.has_lasting_queue:
        queue = "a fresh request queue" if crawl.has_shared_queue else "a fresh JOBDIR"
        remedy = f"Their pages count as crawled, so only a run with {queue} offers them again."
    faults = [
        f"{some(count, 'item')} did not arrive, since {fault}"
        for fault, count in crawl.delivery.faults.items()
    ]
    faults += [
        f"{name} may have been holding earlier items when it raised"
        for name in sorted(crawl.holders.culprits)
    ]
    if problems and crawl.config.commit_per_item:
        logger.error("Delivery cannot be confirmed: %s.", "; ".join(dict.fromkeys(problems)))
    elif problems:
        logger.error(
            "Delivery cannot be confirmed: %s. This run's items stay unrecorded. %s",
            "; ".join(dict.fromkeys(problems)),
            remedy,
        )
    elif faults:
        logger.error("%s. These items stay unrecorded. %s", "; ".join(faults), remedy)
    if crawl.delivery.went_nowhere:
        logger.warning(
            "%s reached no feed, later pipeline or item_scraped handler, and so stay unrecorded. "
            "To fill the history without delivering, use -s DEDUP_MODE=baseline.",
            some(crawl.delivery.went_nowhere, "item"),
        )
    return bool(faults) or unidentified


def log_end(crawl: "Crawl", incomplete: str | None) -> None:
    config = crawl.config
    counts = crawl.session.counts()
    if config.records:
        wanted = counts[Status.NEW] + counts[Status.CHANGED] + counts[Status.GONE]
        settled = counts["recorded"] + counts["forgotten"] + crawl.delivery.rejected
        counts["undelivered"] = wanted - settled
    counts["rejected"] = crawl.stats.get_value("dedup/rejected", 0)
    for name in _CLOSING_STATS:
        if counts[name]:
            crawl.stats.set_value(f"dedup/{name}", counts[name])

    names: list[str] = [status for status in Status if status != Status.GONE or config.finds_gone]
    if config.history:
        names.append("recorded")
    names += [name for name in _TOLD_IF_ANY if counts[name]]
    line = ", ".join(f"{counts[name]:,} {name.replace('_', ' ')}" for name in names)
    logger.info("%s.%s", line, _savings(counts["requests_skipped"], crawl.requests.pages_stopped))
    if incomplete and config.finds_gone and not crawl.gone_items.is_over_limit:
        logger.info("This crawl is not complete, so nothing is gone: %s.", incomplete)
    for warning in _warnings(crawl):
        logger.warning("%s", warning)


def _savings(skipped: int, stopped: int) -> str:
    saved = some(skipped + stopped, "download")
    if stopped:
        return f" Saved at least {saved}: {some(stopped, 'next page')} not followed."
    if skipped:
        return f" Saved {saved} of known items."
    return ""


def _warnings(crawl: "Crawl") -> list[str]:
    warnings = []
    for run in crawl.session.runs:
        over_limit = diagnostics.over_limit(run, crawl.config.policy.bounds, "DEDUP_MAX_ITEMS")
        if over_limit and not crawl.config.commit_per_item:
            warnings.append(over_limit)
        else:
            warnings += run.observer.at_end(run.counts, run.known)
    return warnings
