-- What inspected: the head of results.json, once for each combination of model, rules and settings.
CREATE TABLE setups (
    setup INTEGER PRIMARY KEY,
    about TEXT NOT NULL UNIQUE,
    model_hash TEXT NOT NULL,
    rules_file TEXT,
    rules_hash TEXT,
    runtime TEXT,
    product_version TEXT
);
CREATE TABLE inspections (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    time TEXT NOT NULL,
    setup INTEGER NOT NULL REFERENCES setups,
    image TEXT NOT NULL,
    file_hash TEXT,
    verdict TEXT NOT NULL,
    details TEXT NOT NULL
);
CREATE INDEX inspections_by_image ON inspections (image);
CREATE TABLE findings (
    number INTEGER NOT NULL REFERENCES inspections,
    finding INTEGER NOT NULL,
    measures TEXT NOT NULL,
    PRIMARY KEY (number, finding)
);
CREATE TABLE reviews (
    review INTEGER PRIMARY KEY,
    number INTEGER NOT NULL REFERENCES inspections,
    finding INTEGER,
    time TEXT NOT NULL,
    reviewer TEXT NOT NULL,
    verdict TEXT NOT NULL,
    overrules INTEGER NOT NULL,
    comment TEXT NOT NULL
);
CREATE INDEX reviews_by_number ON reviews (number);
-- Where a writer has got to. Unlike the rows above, these are replaced.
CREATE TABLE marks (key TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;
