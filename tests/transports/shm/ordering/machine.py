"""Tries every execution of a few threads under C++'s release, acquire and sequential orders.

Memory keeps every store. A thread's view says how old a store it may still read at each location;
acquiring joins the view that a release left. A thread is a generator that yields operations.
Stores are ordered as they are issued, and none is issued before an earlier load of its thread, but
`touch`, a plain access, reports the races that either would need.
"""

RELAXED, ACQUIRE, RELEASE, SEQ_CST = "relaxed", "acquire", "release", "seq_cst"


class Violation(Exception):
    pass


def joined(one, other):
    return {place: max(one.get(place, 0), other.get(place, 0)) for place in one | other}


class Execution:
    """One run. `choices` picks at each fork, and grows with first options as it runs out."""

    def __init__(self, choices):
        self.choices, self.forks = choices, []
        self.memory = {}
        self.sequential = {}  # What the sequentially consistent operations have made known.
        self.views = []

    def choose(self, count):
        if len(self.forks) == len(self.choices):
            self.choices.append(0)
        self.forks.append(count)
        return self.choices[len(self.forks) - 1]

    def history(self, place):
        return self.memory.setdefault(place, [(0, {})])

    def read(self, me, place, order, index):
        value, view = self.history(place)[index]
        self.views[me] = joined(self.views[me], view if order in (ACQUIRE, SEQ_CST) else {})
        self.views[me][place] = index
        return value

    def load(self, me, place, order):
        oldest = self.views[me].get(place, 0)
        if order == SEQ_CST:
            oldest = max(oldest, self.sequential.get(place, 0))
        return self.read(me, place, order, oldest + self.choose(len(self.history(place)) - oldest))

    def store(self, me, place, value, order):
        self.views[me][place] = len(self.history(place))
        released = dict(self.views[me]) if order in (RELEASE, SEQ_CST) else {}
        self.history(place).append((value, released))
        if order == SEQ_CST:
            self.sequential[place] = self.views[me][place]

    def exchange(self, me, place, value, order):
        old = self.read(me, place, order, len(self.history(place)) - 1)
        self.store(me, place, value, order)
        return old

    def fence(self, me):
        self.sequential = joined(self.sequential, self.views[me])
        self.views[me] = dict(self.sequential)

    def touch(self, me, place):
        if self.views[me].get(place, 0) != len(self.history(place)) - 1:
            raise Violation(f"a race on {place}")
        self.store(me, place, 0, RELAXED)

    def nap(self, me):
        """Milliseconds pass, in which every store reaches every core."""
        latest = {place: len(history) - 1 for place, history in self.memory.items()}
        self.views = [dict(latest) for _ in self.views]

    def run(self, threads):
        self.views = [{} for _ in threads]
        running = [thread() for thread in threads]
        pending = {me: next(thread) for me, thread in enumerate(running)}
        results = [None] * len(threads)
        while pending:
            me = list(pending)[self.choose(len(pending))]
            name, *arguments = pending[me]
            try:
                pending[me] = running[me].send(getattr(self, name)(me, *arguments))
            except StopIteration as end:
                results[me] = end.value
                del pending[me]
        return tuple(results)


def outcomes(*threads):
    """Every tuple of results that the threads can have."""
    found, choices = set(), []
    while True:
        execution = Execution(choices)
        found.add(execution.run(threads))
        while choices and choices[-1] + 1 == execution.forks[len(choices) - 1]:
            choices.pop()
        if not choices:
            return found
        choices[-1] += 1
