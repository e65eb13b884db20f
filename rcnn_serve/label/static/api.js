// Calls to the command that serves this page.

// The token comes after the #, which a browser sends nowhere. It is kept for this address alone, for other tabs.
if (location.hash) {
  localStorage.setItem("token", location.hash.slice(1));
  history.replaceState(null, "", location.pathname);
}

export class Refusal extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

async function send(method, path, body) {
  const headers = { Authorization: `Bearer ${localStorage.getItem("token")}`, "Content-Type": "application/json" };
  let response;
  try {
    response = await fetch(`/api${path}`, { method, headers, body: body && JSON.stringify(body) });
  } catch {
    throw new Refusal("rcnn-serve label does not answer. Start it again, and open the address that it prints.", 0);
  }
  if (response.ok) return response;
  const { detail } = await response.json().catch(() => ({ detail: `The command answered ${response.status}.` }));
  throw new Refusal(detail, response.status);
}

export const call = async (method, path, body) => (await send(method, path, body)).json();

export async function picture(id, side) {
  return (await send("GET", `/photos/${id}/picture${side ? `?side=${side}` : ""}`)).blob();
}

/** Show a blob in an image, and free the one that it showed. */
export async function display(image, blob) {
  const old = image.src;
  image.src = URL.createObjectURL(blob);
  await image.decode().catch(() => {}); // another may have taken its place
  URL.revokeObjectURL(old);
}
