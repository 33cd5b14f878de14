// The public API, as the page uses it. The key lives in this tab's memory only.

export const session = { key: "" };
const RETRY_MS = 1000;

export class Problem extends Error {
  // Without a `status` the page itself objects, and without a `code` the service never answered.
  constructor(detail, { status, code, unreached = false } = {}) {
    super(detail);
    Object.assign(this, { status, code, unreached });
  }
}

export async function ask(method, path, { body, headers = {}, signal } = {}) {
  if (session.key) headers = { ...headers, Authorization: `Bearer ${session.key}` };
  const unreached = new Problem("Kindred cannot be reached. Check the connection, and try again.", { unreached: true });
  let response, blob;
  try {
    response = await fetch(path, { method, body, headers, signal });
    blob = await response.blob();
  } catch {
    signal?.throwIfAborted();
    throw unreached;
  }
  if (response.ok) return { headers: response.headers, blob };
  if (blob.type.startsWith("application/problem+json")) {
    const problem = JSON.parse(await blob.text());
    throw new Problem(problem.detail, problem);
  }
  const { status } = response;
  throw status >= 500 ? unreached : new Problem(`A proxy on the way to Kindred refused this, with the status ${status}.`, { status });
}

export const askJson = async (...request) => JSON.parse(await (await ask(...request)).blob.text());

export async function asForm(file, options) {
  await file.slice(0, 1).arrayBuffer().catch(() => {
    throw new Problem(`${file.name} has changed since you chose it, or cannot be read. Choose it again.`);
  });
  const form = new FormData();
  for (const [name, value] of options) form.append(name, value);
  form.append("data", file);
  return form;
}

export const newRetryKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

// Repeats a request for as long as the network fails it.
async function persistently(request, onLost, signal) {
  for (;;) {
    try {
      return await request();
    } catch (problem) {
      if (!problem.unreached) throw problem;
      onLost();
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
      signal.throwIfAborted();
    }
  }
}

// Starts the run's job unless it has one, and resolves to its response. Aborting cancels the job.
export async function followJob(run, makeBody, { onProgress, onLost, signal }) {
  const patiently = (request) => persistently(request, onLost, signal);
  if (!run.jobId) {
    // With its key, a request that is sent again finds the same job.
    const headers = { Prefer: "respond-async", "Idempotency-Key": run.retryKey };
    const start = async () => askJson("POST", run.path, { body: await makeBody(), headers });
    run.jobId = (await patiently(start)).job_id;
  }
  const path = `jobs/${run.jobId}`;
  try {
    let job = { status: "queued", progress: 0 };
    while (job.status === "queued" || job.status === "running") {
      signal.throwIfAborted();
      onProgress(job);
      job = await patiently(() => askJson("GET", path, { headers: { Prefer: "wait=1" }, signal }));
    }
    return await patiently(() => ask("GET", `${path}/result`, { signal }));
  } finally {
    if (signal.aborted) ask("DELETE", path).catch(() => {});
  }
}

const forShell = (text) => `'${text.replaceAll("'", "'\\''")}'`;

export function asCurl(path, options, fileName) {
  const url = new URL(`${path}?${new URLSearchParams(options)}`, document.baseURI).href;
  const file = /^[\w.-]+$/.test(fileName)
    ? `data=@${fileName}`
    : forShell(`data=@"${fileName.replace(/["\\]/g, "\\$&")}"`);
  const key = session.key ? ' -H "Authorization: Bearer $KINDRED_KEY"' : "";
  return `curl ${forShell(url)}${key} -F ${file} > report.html`;
}
