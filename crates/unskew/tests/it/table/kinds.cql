CREATE TYPE place (city text, "Zip code" int, near frozen<set<inet>>);
CREATE TABLE kinds ("Who" text, n int, at timeuuid, tag text, owner text static, sent timestamp, flake bigint, plain ascii,
  note text, raw blob, yes boolean, tiny tinyint, small smallint, big varint, cost decimal, part float, ratio double, day date,
  clock time, span duration, ip inet, token4 uuid, tags set<text>, times list<timestamp>, fixed frozen<list<int>>,
  scores map<int, frozen<list<double>>>, names map<text, blob>, home frozen<place>, pair tuple<int, text, date>,
  PRIMARY KEY (("Who", n), at, tag));
INSERT INTO kinds ("Who", n, at, tag, owner, sent, flake, plain, note, raw, yes, tiny, small, big, cost, part, ratio, day, clock,
  span, ip, token4, tags, times, fixed, scores, names, home, pair)
  VALUES ('a:b\c', -1, d2177dd0-eaa2-11de-a572-001b779c76e3, 'x, "y"', 'me', '2024-01-31 12:00:00.123+0000', 1175928401216356352,
  'C:\tmp\new', 'she said "hi", \"twice\"
	é 😀 ', 0x00ff, true, -128, 300, -123456789012345678901234567890, 1.50E+3, 0.1, 0.1, '1969-12-31', '01:02:03.5',
  1y2mo3d4h5ms, '::ffff:0:1:2', 550e8400-e29b-41d4-a716-446655440000, {'b', 'it''s', 'a"\', 'é, }'},
  ['1969-12-31 23:59:59.999+0000', '2024-01-01'], [2, 1], {10: [0.3, 1e300], -2: [], 9: [-2.5e-7]}, {'k: ''1''': 0x, 'None': 0x01},
  {city: 'Oslo', near: {'10.0.0.1', '9.0.0.1'}}, (1, '), ', '2024-02-29'));
INSERT INTO kinds ("Who", n, at, tag, sent, flake, note, yes, cost, part, ratio, day, span, home, pair)
  VALUES ('a:b\c', -1, d2177dd1-eaa2-11de-8000-000000000000, '', '1900-01-01 00:00:00.001+0000', 0, '  null ', false, -0.0000001200,
  NaN, -Infinity, '0001-01-01', -90m, {"Zip code": 7}, (null, 'None', null));
INSERT INTO kinds ("Who", n, at, tag, sent, flake, note, cost, part, ratio)
  VALUES ('#', 2, d2177dd2-eaa2-11de-8000-000000000000, '=1+1', '9999-12-29 23:59:59.999+0000', 4194304, '{"a":"b\n"}', 0.00,
  3.4028235e38, 4.9e-324);
INSERT INTO kinds ("Who", n, owner) VALUES ('static', 0, 'alone');
