"""The suites, the most important first. Those with targets lead."""

from . import busy, footprint, http, jobs, library, links, machine, recovery, shell

SUITES = (
    library.LARGE,
    library.METADATA,
    http.HTTP,
    jobs.JOBS,
    links.LINKS,
    shell.SHELL,
    footprint.FOOTPRINT,
    machine.MACHINE,
    recovery.RECOVERY,
    footprint.IMAGE,
    busy.BUSY,
    library.SIZES,
    library.SHAPES,
    jobs.KEYS,
    jobs.TASKS,
    http.HUGE,
)
