import gc

# A synth is short and keeps nearly all that it creates, so Python's garbage collector only costs time.
gc.disable()

from platform_app.app import main  # noqa: E402

main()
