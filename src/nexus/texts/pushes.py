"""Push notifications. They pass through other people's services, so they quote nothing and name no repo."""

# For each trouble: the title, the body, and the all-clear.
PUSHES = {
    "outage": (
        "nexus cannot reach GitHub",
        "Comments are not read and answers wait. Nothing is lost, and nexus keeps trying.",
        "GitHub answers again.",
    ),
    "access": (
        "GitHub refuses nexus",
        "The App's key or token is refused, its installation is suspended, or the control repo "
        "cannot be used. Check the App's settings on GitHub; `nexus status` has the cause.",
        "GitHub accepts nexus again.",
    ),
    "installation": (
        "GitHub refuses one of nexus's installations",
        "It is suspended or removed, so its repos are not served. `nexus status` says which.",
        "No installation is refused any more.",
    ),
    "disk": (
        "nexus is out of disk space",
        "New work waits until there is room under the state folder. `nexus gc` shows what can go.",
        "The disk has room again.",
    ),
    "crash-loop": (
        "nexus is in a crash loop",
        "Its {actor} kept crashing, so that part is being restarted. watcher.log has the cause.",
        "The crashes have stopped.",
    ),
    "session-crash-loop": (
        "nexus gave up on a request",
        "A worker's session kept crashing. Its thread is told, and other work goes on.",
        "",
    ),
    "died": (
        "nexus has stopped",
        "The daemon met a fault that it could not recover from, and has exited. Its output has the cause.",
        "The daemon is running again.",
    ),
}
PUSH_BODY = "{what} Since {when}."
PUSH_ALL_CLEAR = "nexus: all clear"
PUSH_TEST = "nexus: a test", "Pushes to {to} arrive here."

PUSH_NO_URL = (
    "there is nowhere to push to; save an apprise URL as secrets/NOTIFY_URL beside the config file, "
    "as docs/notifications.md shows"
)
PUSH_NO_APPRISE = (
    "apprise is not installed; install nexus with its `notify` extra, "
    "or run `{python} -m pip install apprise`"
)
PUSH_BAD_URL = (
    "apprise does not accept this URL; write it in apprise's form for your service, "
    "such as ntfys://HOST/TOPIC, as docs/notifications.md shows"
)
PUSH_NOT_TAKEN = "the service {how}; check the URL's host and token, and this machine's network"
