"""What an index stores.

    index.json          the format, and what a search must know of the model
    model/              a copy of the model that made it, as a run
    catalogue.sqlite    the footage's files, its cameras, and what could not be read
    observations/       a file for each file of footage in which anyone was seen

A file's observations depend on nothing but that file and the model. So adding or forgetting footage touches no others.
"""
