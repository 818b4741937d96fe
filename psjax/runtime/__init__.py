"""This machine and this process: devices, number types and compiled programs."""
