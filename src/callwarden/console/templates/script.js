// Comforts that only the browser can give. No decision depends on any of them.
"use strict";

// Times, in the reader's zone.
const { lang } = document.documentElement;
const clock = new Intl.DateTimeFormat(navigator.languages.find((tag) => tag.split("-")[0] === lang) ?? lang, {
  dateStyle: "medium",
  timeStyle: "long",
});
for (const time of document.querySelectorAll("time")) {
  // A time such as "3 hours ago" has the exact one as its title.
  time[time.title ? "title" : "textContent"] = clock.format(new Date(time.dateTime));
}
for (const field of document.querySelectorAll("[data-zone]")) {
  field.value = clock.resolvedOptions().timeZone;
}

// A browser breaks a line at any hyphen, and "ORD-" above "1042" is easily misread.
const texts = document.createTreeWalker(document.querySelector("main"), NodeFilter.SHOW_TEXT);
const withIds = [];
while (texts.nextNode()) {
  const text = texts.currentNode;
  if (text.data.includes("-") && !text.parentElement.closest("textarea, select, code, time")) withIds.push(text);
}
for (const text of withIds) {
  const line = document.createElement("span");
  for (const word of text.data.split(/(\s+)/)) {
    const isId = /.-./.test(word);
    line.append(isId ? Object.assign(document.createElement("span"), { className: "id", textContent: word }) : word);
  }
  line.normalize();
  text.replaceWith(line);
}

// The answer to a form takes the operation's own address, so that a reload reads the page and does not post again.
const address = document.querySelector("[data-address]")?.dataset.address;
if (address) history.replaceState(null, "", address);

// What is typed is kept in this tab until the decision is recorded. A browser that forbids storage throws here.
const draftKey = (operation, name) => JSON.stringify(["callwarden", document.body.dataset.reviewer, operation, name]);
for (const report of document.querySelectorAll("[data-decided]")) {
  for (const name of ["reason", "note", "result"]) sessionStorage.removeItem(draftKey(report.dataset.decided, name));
}
for (const field of document.querySelectorAll("[data-draft]")) {
  const key = draftKey(field.dataset.draft, field.name);
  field.value ||= sessionStorage.getItem(key) ?? "";
  if (field.value) field.closest("details")?.setAttribute("open", "");
  field.addEventListener("input", () => sessionStorage.setItem(key, field.value));
}
