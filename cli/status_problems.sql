-- Errors come first. A problem can quote rows, and no control character is to reach the terminal.
SELECT regexp_replace(concat(upper(severity), ':  ', stream_table || ': ', problem),
                      '[[:cntrl:]]', ' ', 'g'),
       regexp_replace(remedy, '[[:cntrl:]]', ' ', 'g')
FROM freshet.health ORDER BY severity, stream_table::text, kind
