"""The page of `psjax open`: its server, what it answers, and its plain HTML, CSS and JavaScript."""
