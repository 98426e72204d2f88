from nextclick.logs.counts import ReadCounts as Tally

__all__ = ["Tally"]
