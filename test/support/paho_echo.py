"""Subscribes with paho-mqtt 1 or 2, publishes to itself at QoS 2, and prints what comes back."""
import json
import sys
import warnings

import paho.mqtt.client as mqtt

warnings.simplefilter("ignore", DeprecationWarning)
settings = json.loads(sys.argv[1])
version = [mqtt.CallbackAPIVersion.VERSION1] if hasattr(mqtt, "CallbackAPIVersion") else []
client = mqtt.Client(*version, protocol=settings["version"], transport=settings["transport"])
if "ca" in settings:
    client.tls_set(settings["ca"])


def on_message(_client, _data, message):
    print(message.qos, message.payload.decode())
    client.disconnect()


client.on_connect = lambda *_: client.subscribe(settings["topic"], qos=2)
client.on_subscribe = lambda *_: client.publish(settings["topic"], settings["body"], qos=2)
client.on_message = on_message
client.connect("127.0.0.1", settings["port"])
client.loop_forever()
