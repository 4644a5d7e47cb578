// What this device can do for an agent. `allow` runs in the tap that switches one on.

import { canvas } from "./canvas.js";
import { h } from "./dom.js";

const FRAMES_TO_SETTLE = 8; // a camera's first ones are dark

async function worker() {
  const registration = await navigator.serviceWorker.register("/static/worker.js");
  const starting = registration.installing ?? registration.waiting;
  while (!registration.active) await new Promise((next) => (starting.onstatechange = next));
  return registration;
}

async function withCamera(facing, use) {
  const video = { facingMode: facing === "front" ? "user" : "environment", width: { ideal: 1920 } };
  const stream = await navigator.mediaDevices.getUserMedia({ video });
  try {
    return await use?.(stream);
  } finally {
    stream.getTracks().forEach((track) => track.stop());
  }
}

async function photo(stream) {
  const video = Object.assign(h("video", { playsinline: true }), { muted: true, srcObject: stream });
  await video.play();
  for (let n = 0; n < FRAMES_TO_SETTLE; n++) {
    await new Promise((next) => (video.requestVideoFrameCallback(next), setTimeout(next, 200)));
  }
  const still = h("canvas", { width: video.videoWidth, height: video.videoHeight });
  still.getContext("2d").drawImage(video, 0, 0);
  return { image: still.toDataURL("image/jpeg", 0.85).split(",")[1] };
}

async function position() {
  const options = { enableHighAccuracy: true, timeout: 30_000, maximumAge: 10_000 };
  const { coords } = await new Promise((found, failed) => navigator.geolocation.getCurrentPosition(found, failed, options));
  return { latitude: coords.latitude, longitude: coords.longitude, accuracy: coords.accuracy };
}

export const ABILITIES = {
  notifications: {
    label: "Notifications",
    works: "Notification" in window && "serviceWorker" in navigator,
    async allow() {
      if ((await Notification.requestPermission()) !== "granted") throw new Error("Notifications are blocked for this site.");
    },
    commands: {
      async "system.notify"({ title, text }) {
        if (!text) throw new Error("Give a text.");
        await (await worker()).showNotification(String(title || "Roost"), { body: String(text), icon: "/static/icon.png" });
      },
    },
  },
  camera: {
    label: "Camera",
    works: Boolean(navigator.mediaDevices),
    allow: () => withCamera(),
    commands: {
      "camera.snap"({ facing }) {
        if (document.hidden) throw new Error("The camera works only while the app is in front.");
        return withCamera(facing, photo);
      },
    },
  },
  location: { label: "Location", works: isSecureContext, allow: position, commands: { "location.get": position } },
  canvas: { label: "Canvas", works: true, allow() {}, commands: canvas.commands },
};
