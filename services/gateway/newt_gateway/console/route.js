// The open session is named in the address's fragment, which no server sees.

export const addressOf = (key) => `#${new URLSearchParams({ session: key })}`;

export const currentKey = () => new URLSearchParams(location.hash.slice(1)).get("session") || null;

export function go(key) {
  location.hash = addressOf(key);
}
