"""`psjax camera`."""

from argparse import ArgumentParser, Namespace

from psjax.cli import arguments


def add_arguments(parser: ArgumentParser) -> None:
    arguments.add_index(parser)
    parser.add_argument("camera", metavar="CAMERA", help="as `psjax inspect` names it")
    parser.add_argument("--name", metavar="NAME", help="what to call it from now on")
    parser.add_argument("--offset", type=float, metavar="SECONDS", help="added to its clock; negative if that is fast")
    parser.add_argument("--rotate", type=int, choices=(0, 90, 180, 270), help="degrees clockwise")
    zones = parser.add_mutually_exclusive_group()
    zones.add_argument(
        "--ignore",
        action="append",
        type=arguments.box,
        metavar="X1,Y1,X2,Y2",
        help="leave out whoever stays in this zone. Repeat it for more; they replace any earlier ones",
    )
    zones.add_argument("--ignore-nothing", action="store_true", help="remove its zones")


def run(options: Namespace) -> None:
    from input_pipeline.common.text import printable
    from psjax.cli.text_tables import camera_settings
    from psjax.inference.upkeep import set_camera

    zones = [] if options.ignore_nothing else options.ignore
    given = {"name": options.name, "offset": options.offset, "rotation": options.rotate, "zones": zones}
    camera = set_camera(options.index, options.camera, **given)
    settings = camera_settings(camera.offset, camera.rotation, camera.zones) or "no offset, rotation or zone"
    print(printable(f"{camera.name or options.camera}: {settings}."))
    if options.rotate is not None:
        print("Files that were indexed at another rotation are read again by the next `psjax index`, and get new ids.")
