-- Stream tables that no scheduled refresh will compile, or hand to a new owner, and that need it. One
-- for which that has failed waits for a REFRESH.
SELECT d.* FROM freshet.definitions d, freshet.state(d) s
WHERE CASE WHEN (d.suspended OR d.schedule = 'manual' AND d.refresh_mode <> 'immediate') AND (s.g).error_code IS NULL
           THEN ((s.p).owner IS NULL OR freshet.can_hand_over(d, quote_ident(current_user)::regrole))
                AND freshet.breakage(d) IS NULL END
