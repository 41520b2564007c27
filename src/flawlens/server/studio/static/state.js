// What the page shows. Modules change it with `update` and follow it with `watch`.

export const state = {
  view: "label",
  folder: null,
  image: null, // Its size, depth, grey range and scale.
  place: null, // The image's name, and the slice.
  label: null,
  tool: "brush",
  classNumber: 1,
  jobs: null,
  results: null,
  result: null, // Of the open image.
  threshold: null, // One that is being tried out.
};

const watchers = [];

export function watch(keys, react) {
  watchers.push({ keys, react });
}

export function update(changes) {
  Object.assign(state, changes);
  for (const { keys, react } of watchers) if (keys.some((key) => key in changes)) react();
}
