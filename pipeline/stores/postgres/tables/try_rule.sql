-- Evaluates one of the mapping's rules on one row. `probe` is a query for the rule's result, which finds the row by
-- `keys`. If the row's data makes the rule raise an error, the client is told and the result is `on_error`.
-- An error whose SQLSTATE matches `fatal`, or that also comes without any row, fails the calling statement.
CREATE OR REPLACE FUNCTION {schema}.try_rule(subject text, probe text, keys text[], on_error boolean, fatal text)
RETURNS boolean LANGUAGE plpgsql STABLE COST 10000 AS $$
DECLARE result boolean;
BEGIN
    EXECUTE probe INTO result USING keys;
    RETURN coalesce(result, false);
EXCEPTION WHEN OTHERS OR assert_failure THEN
    IF SQLSTATE ~ fatal THEN RAISE; END IF;
    EXECUTE probe USING NULL::text[];
    RAISE INFO 'fanline:%', json_build_array(subject, keys, SQLSTATE, left(SQLERRM, 300));
    RETURN on_error;
END $$;
