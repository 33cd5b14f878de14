// Everything that comes from a file or the service is set as text, never as markup.

export const $ = (id) => document.getElementById(id);

export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// Shows an element with this text, or hides it if there is none.
export function say(id, text) {
  $(id).textContent = text ?? "";
  $(id).hidden = !text;
}

export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

// The field is emptied, or choosing the same file again would be no change.
export function takeFile(field) {
  const [file] = field.files;
  field.value = "";
  return file;
}

export function save(blob, name) {
  const link = element("a", { href: URL.createObjectURL(blob), download: name });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}
