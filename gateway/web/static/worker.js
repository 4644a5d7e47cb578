// Phones show notifications only through a service worker. This one caches nothing.

addEventListener("notificationclick", (event) => {
  event.notification.close();
  const windows = clients.matchAll({ type: "window", includeUncontrolled: true });
  event.waitUntil(windows.then(([open]) => open?.focus() ?? clients.openWindow("/")));
});
