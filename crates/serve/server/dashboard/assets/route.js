// Links. All that a page shows follows from `#/VIEW?PARAMETERS`, so it can be bookmarked, and Back works.

export function current() {
  const [, view = "", query] = /^#\/([^?]*)\??(.*)$/s.exec(location.hash) ?? [];
  return { view, parameters: new URLSearchParams(query) };
}

/** Empty parameters are left out. @param {string} view @param {Record<string, string | undefined>} parameters */
export function href(view, parameters = {}) {
  const query = new URLSearchParams();
  for (const [name, value] of Object.entries(parameters)) if (value) query.set(name, value);
  return query.size ? `#/${view}?${query}` : `#/${view}`;
}

/** The present link with some parameters changed. @param {Record<string, string | undefined>} changes */
export function changed(changes) {
  const { view, parameters } = current();
  return href(view, { ...Object.fromEntries(parameters), ...changes });
}

/** The link to the present view with the form's fields as its parameters. @param {HTMLFormElement} form */
export function submitted(form) {
  const fields = Object.fromEntries([...new FormData(form)].map(([name, value]) => [name, String(value)]));
  // A text field drops line breaks, which a name may hold.
  for (const { name, value, defaultValue } of form.querySelectorAll("input")) {
    if (value === defaultValue.replace(/[\r\n]/g, "")) fields[name] = defaultValue;
  }
  return href(current().view, fields);
}
