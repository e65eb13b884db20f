// Calls to the service, and its failures in plain words.

const PATIENCE_MS = 15_000; // for a call with no image

export class ServiceError extends Error {
  constructor(status, message) {
    super(message);
    this.status = status; // 0 if there was no reply
  }

  /** Whether the same request may work once the service is well and the key is right. */
  get passing() {
    return [0, 401, 502, 503].includes(this.status);
  }
}

/** A list is sent as a repeated parameter, and null not at all. */
export function address(path, parameters) {
  const pairs = Object.entries(parameters).flatMap(([name, values]) => [values ?? []].flat().map((value) => [name, value]));
  const query = new URLSearchParams(pairs);
  return Object.assign(new URL(path, location.href), { search: query }).href;
}

/** The reply as JSON or, for an image, as a blob. */
export async function call(url, key, file) {
  // A header holds bytes, and fetch refuses characters beyond them.
  const headers = key ? { Authorization: `Bearer ${String.fromCharCode(...new TextEncoder().encode(key))}` } : {};
  let response;
  try {
    const options = file ? { method: "POST", body: asForm(file) } : { signal: AbortSignal.timeout(PATIENCE_MS) };
    response = await fetch(url, { headers, ...options });
    const isImage = response.headers.get("content-type") === "image/jpeg";
    if (response.ok) return await (isImage ? response.blob() : response.json());
  } catch {
    if (file) await checkReadable(file); // fetch fails in the same way for both causes
    throw new ServiceError(0, "The service does not answer. Check that it is running.");
  }
  if (response.status === 401) {
    throw new ServiceError(401, key ? "The API key is wrong." : "This service needs an API key. Enter it on this page.");
  }
  const reply = await response.json().catch(() => ({}));
  throw new ServiceError(response.status, reply.error ?? `The service answered with status ${response.status}.`);
}

async function checkReadable(file) {
  try {
    await file.arrayBuffer();
  } catch {
    throw new ServiceError(400, "This is a folder, or a file that has moved or changed. Pick the images themselves.");
  }
}

function asForm(file) {
  const form = new FormData();
  form.append("image", file, file.name);
  return form;
}

export function curlLine(url, name, needsKey) {
  const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;
  // In double quotes, curl does not read a semicolon or a comma in the name as an option.
  const file = /^[\w.-]+$/.test(name) ? `image=@${name}` : quoted(`image=@"${name.replace(/["\\]/g, "\\$&")}"`);
  return `curl${needsKey ? ' -H "Authorization: Bearer $DETECTOR_API_KEY"' : ""} -F ${file} ${quoted(url)}`;
}
