"""pymodbus as units 1 and 2, and silent for any other. Usage: tcp|rtu+tcp PORT FOLDER, or rtu DEVICE FOLDER.

Each read is noted in FOLDER/requests. If FOLDER/delay exists, the next reply is that many seconds late.
"""
import asyncio
import struct
import sys
import time
from pathlib import Path

from pymodbus import FramerType
from pymodbus.server import ModbusSerialServer, ModbusTcpServer
from pymodbus.simulator import DataType, SimData, SimDevice

kind, place, folder = sys.argv[1], sys.argv[2], Path(sys.argv[3])
COUNTER = 300


def registers(address, data):
    return SimData(address, values=list(struct.unpack(f">{len(data) // 2}H", data)), datatype=DataType.REGISTERS)


def word_swapped(data):
    return b"".join(reversed([data[at : at + 2] for at in range(0, len(data), 2)]))


def in_every_order(form, value):
    """ABCD, CDAB, BADC, DCBA."""
    big, little = struct.pack(">" + form, value), struct.pack("<" + form, value)
    return big + word_swapped(big) + word_swapped(little) + little


async def on_read(code, start, address, count, values, _written):
    if (code, address) == (3, COUNTER):
        values[COUNTER + 1 - start] += 5
    with open(folder / "requests", "a") as log:
        log.write(f"{code} {address} {count}\n")
    delay = folder / "delay"
    if delay.exists():
        seconds = float(delay.read_text())
        delay.unlink()
        # Blocking, since a real device answers nothing else meanwhile.
        time.sleep(seconds)


def device(unit):
    numbers = [("f", 21.3), ("i", -123456789), ("I", 4000000001), ("d", 1e-3 / 3), ("q", -(2**62) - 1), ("Q", 2**64 - 2)]
    holding = [
        registers(0, b"".join(in_every_order(*number) for number in numbers)),
        registers(100, struct.pack(">hH", -215, 0b1000000000000101) + b"PUMP-7\0x" + struct.pack(">f", float("nan"))),
        # With addresses that it refuses between them.
        registers(200, struct.pack(">H", 111 * unit)),
        registers(205, struct.pack(">H", 222 * unit)),
        registers(COUNTER, struct.pack(">I", 70000)),
        registers(1000, struct.pack(">300H", *range(300))),
    ]
    bits = lambda *values: [SimData(0, values=list(values) + [False] * (16 - len(values)), datatype=DataType.BITS)]
    tables = (bits(False, False, False, True), bits(True), holding, [registers(0, struct.pack(">5h", 0, 0, 0, 0, 33))])
    return SimDevice(unit, simdata=tables, action=on_read)


async def main():
    devices = [device(1), device(2)]
    if kind == "rtu":
        server = ModbusSerialServer(devices, port=place, baudrate=19200, ignore_missing_devices=True)
    else:
        framer = FramerType.SOCKET if kind == "tcp" else FramerType.RTU
        server = ModbusTcpServer(devices, address=("127.0.0.1", int(place)), framer=framer, ignore_missing_devices=True)
    await server.serve_forever(background=True)
    print("ready", flush=True)
    await asyncio.Event().wait()


asyncio.run(main())
