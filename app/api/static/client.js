// The public API, as the page uses it. The key lives in this tab's memory only.

export const session = { key: "" };

export class Problem extends Error {
  constructor(detail, status) {
    super(detail);
    this.status = status;
  }
}

export async function ask(method, path, { body, headers = {} } = {}) {
  if (session.key) headers.Authorization = `Bearer ${session.key}`;
  const response = await fetch(path, { method, body, headers }).catch(() => {
    throw new Problem("Kindred cannot be reached.");
  });
  if (response.ok) return response;
  const problem = await response.json().catch(() => ({ detail: response.statusText }));
  throw new Problem(problem.detail, response.status);
}

export const askJson = async (...request) => (await ask(...request)).json();

// Resolves to the route's response, or to null if the job was cancelled.
export async function runJob(path, onProgress) {
  let job = await askJson("POST", path, { headers: { Prefer: "respond-async" } });
  while (job.status === "queued" || job.status === "running") {
    onProgress(job);
    await new Promise((resolve) => setTimeout(resolve, 150));
    job = await askJson("GET", `jobs/${job.job_id}`);
  }
  return job.status === "cancelled" ? null : ask("GET", `jobs/${job.job_id}/result`);
}

const forShell = (text) => `'${text.replaceAll("'", "'\\''")}'`;

export function asCurl(task, options, fileName) {
  const url = new URL(`${task}?${options}`, document.baseURI).href;
  const file = /^[\w.-]+$/.test(fileName)
    ? `data=@${fileName}`
    : forShell(`data=@"${fileName.replace(/["\\]/g, "\\$&")}"`);
  const key = session.key ? ' -H "Authorization: Bearer $KINDRED_KEY"' : "";
  return `curl ${forShell(url)}${key} -F ${file} > report.html`;
}
