// Polls the weather station and warns the dome.
const POLL_SECONDS = 20;
const STATION_PORT = 5071;

export function start(station, dome) {
  setInterval(async () => dome.warn(await station.read(STATION_PORT)), POLL_SECONDS * 1000);
}
