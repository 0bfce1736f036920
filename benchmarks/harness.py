"""Timing shared by the benchmarks: ours and the peer's in one run, best of three after a warm-up."""

import os
import sys
import time

SMOKE = "--smoke" in sys.argv


def size(full, smoke=None):
    """A workload's size, cut down in a smoke run."""
    return (smoke or max(full // 200, 50)) if SMOKE else full


def wanted(name):
    """Whether the words on the command line, if any, select this workload."""
    words = [word for word in sys.argv[1:] if not word.startswith("--")]
    return not words or any(word in name for word in words)


def best(call, repeats=3):
    """Seconds for one call. Quick calls are timed in batches of about 50 ms, and very slow ones only once."""
    if (cold := _time(call, 1)) > 20:
        return cold
    first = _time(call, 1)
    if SMOKE:
        return first
    batch = max(1, int(0.05 / first))
    return min(first, *(_time(call, batch) for _ in range(repeats - (batch == 1))))


def race(name, ours, peer_name, peer, bar=None):
    """Time both sides and print a row of a Markdown table; False if the workload was not asked for."""
    if not wanted(name):
        return False
    mine, theirs = best(ours), best(peer)
    ratio = theirs / mine
    target = "" if bar is None else f"{bar:g}×" + ("" if ratio >= bar or SMOKE else " (missed)")
    print(f"| {name} | {_ms(mine)} | {peer_name} {_ms(theirs)} | {ratio:.3g}× | {target} |", flush=True)
    return True


def header():
    print(f"{os.cpu_count()} cores\n")
    print("| Workload | linbayes, ms | Peer, ms | Ratio | Bar |\n|---|---|---|---|---|")


def _time(call, batch):
    start = time.perf_counter()
    for _ in range(batch):
        call()
    return (time.perf_counter() - start) / batch


def _ms(seconds):
    return f"{seconds * 1e3:,.0f}" if seconds >= 0.1 else f"{seconds * 1e3:.3g}"
