"""How the aircraft moves, compiled.

As in PX4, a jerk-limited reference point runs along the legs, and a position controller chases it. Both are
needed to get a leg's time right: the simulated airframe has so much drag that it lags the reference, which
then waits for it. Axes are east, north, up. Yaw is clockwise from north.
"""

import math

import numpy as np

from overfly.arrays import Floats, kernel

GRAVITY = 9.80665
STEP_S = 0.0125

# Rows of `state` [12, 3].
POSITION, VELOCITY, ATTITUDE, THRUST, ACCELERATION, INTEGRAL, DRIFT = range(7)
REF_POSITION, REF_VELOCITY, REF_ACCELERATION, HEADING, STRAIGHT_SPEED = range(7, 12)
STATE_ROWS = 12
REF_YAW, YAW_RATE, YAW_GOAL = range(3)  # columns of HEADING

# Rows of `order` [5, 3].
BEFORE, TARGET, AFTER, HOW, STICKS = range(5)
ORDER_ROWS = 5
RADIUS, SPEED, YAW = range(3)  # columns of HOW
FLY, TAKE_OFF, LAND, STEER = range(4)

# The parameters in `limits`, in order.
LIMITS = (
    *("MPC_ACC_HOR", "MPC_ACC_UP_MAX", "MPC_ACC_DOWN_MAX", "MPC_JERK_AUTO", "MPC_Z_V_AUTO_UP"),
    *("MPC_Z_V_AUTO_DN", "MPC_XY_TRAJ_P", "MPC_XY_ERR_MAX", "NAV_MC_ALT_RAD", "MPC_TKO_SPEED"),
    *("MPC_TKO_RAMP_T", "MPC_LAND_ALT1", "MPC_LAND_ALT2", "MPC_LAND_ALT3", "MPC_LAND_SPEED", "MPC_LAND_CRWL"),
    *("MPC_YAWRAUTO_MAX", "MPC_YAWRAUTO_ACC", "MPC_TILTMAX_AIR", "SIH_KDV", "SIH_WIND_E", "SIH_WIND_N"),
)
ACC_LEVEL, ACC_UP, ACC_DOWN, JERK, CLIMB, DESCENT, CORNER_GAIN, MAX_LAG, HEIGHT_RADIUS = range(9)
TAKEOFF_SPEED, TAKEOFF_RAMP, SLOW_FROM, SLOW_AT, CRAWL_AT, LAND_SPEED, CRAWL_SPEED = range(9, 16)
YAW_RATE_DEG, YAW_ACC_DEG, TILT_DEG, DRAG, FROM_EAST, FROM_NORTH = range(16, 22)
GROUND = len(LIMITS)  # after them: the height of the ground below

# PX4's default gains, by axis.
POSITION_P = (0.95, 0.95, 1.0)
VELOCITY_P = (1.8, 1.8, 4.0)
VELOCITY_I = (0.4, 0.4, 2.0)
VELOCITY_D = (0.2, 0.2, 0.0)
THRUST_LAG_S = (0.25, 0.25, 0.05)
YAW_LAG_S = 0.15
# The estimator's corrections, felt as a random drift. It makes the track wander as much as PX4's does.
DRIFT_MPS = (0.32, 0.32, 0.13)
DRIFT_S = 1.5

ALIGNED_COSINE = 0.98
LOOK_AHEAD_M = 5.0


@kernel
def braking_speed(distance_m: float, end_mps: float, acceleration: float, jerk: float) -> float:
    """The speed from which `end_mps` is reached in this distance, allowing time to start braking."""
    delay_mps = 2 * acceleration * acceleration / jerk
    return max(end_mps, math.sqrt(delay_mps**2 + 2 * acceleration * distance_m + end_mps**2) - delay_mps)


@kernel
def corner_speed(
    in_a: float, in_b: float, out_a: float, out_b: float, acceleration: float, radius_m: float
) -> float:
    """The speed round the arc that touches both legs `radius_m` from their corner."""
    turn = abs(math.atan2(in_a * out_b - in_b * out_a, in_a * out_a + in_b * out_b))
    return math.sqrt(acceleration * radius_m / max(math.tan(turn / 2), 1e-6))


@kernel
def _level_speed(here: Floats, order: Floats, limits: Floats) -> float:
    radius_m = order[HOW, RADIUS]
    in_x, in_y = order[TARGET, 0] - here[0], order[TARGET, 1] - here[1]
    out_x, out_y = order[AFTER, 0] - order[TARGET, 0], order[AFTER, 1] - order[TARGET, 1]
    onward_m = math.hypot(out_x, out_y)
    end_mps = 0.0
    if onward_m >= radius_m:
        # PX4 sees two points ahead, so it stays able to stop at the second.
        end_mps = min(
            corner_speed(in_x, in_y, out_x, out_y, limits[CORNER_GAIN] * limits[ACC_LEVEL], radius_m),
            braking_speed(onward_m, 0.0, limits[ACC_LEVEL], limits[JERK]),
        )
    return min(
        order[HOW, SPEED], braking_speed(math.hypot(in_x, in_y), end_mps, limits[ACC_LEVEL], limits[JERK])
    )


@kernel
def _vertical_speed(here: Floats, order: Floats, limits: Floats, acceleration: float) -> float:
    rise_m, next_rise_m = order[TARGET, 2] - here[2], order[AFTER, 2] - order[TARGET, 2]
    end_mps = 0.0
    if abs(next_rise_m) > 1e-3:
        # PX4 measures this corner in the plane of height and range from its origin.
        range_m = math.hypot(order[TARGET, 0], order[TARGET, 1])
        in_m = range_m - math.hypot(here[0], here[1])
        out_m = math.hypot(order[AFTER, 0], order[AFTER, 1]) - range_m
        end_mps = corner_speed(in_m, rise_m, out_m, next_rise_m, acceleration, limits[HEIGHT_RADIUS])
    return braking_speed(abs(rise_m), end_mps, acceleration, limits[JERK])


@kernel
def _wanted_velocity(state: Floats, order: Floats, kind: int, limits: Floats, wanted: Floats) -> float:
    """Fills `wanted`, and returns the vertical acceleration allowed."""
    here, velocity, height_m = state[REF_POSITION], state[REF_VELOCITY], state[POSITION, 2] - limits[GROUND]
    x, y, z = order[TARGET, 0] - here[0], order[TARGET, 1] - here[1], order[TARGET, 2] - here[2]
    vertical_mps, vertical_acc = (
        (limits[CLIMB], limits[ACC_UP]) if z > 0 else (limits[DESCENT], limits[ACC_DOWN])
    )
    if kind == STEER:
        wanted[:] = order[STICKS]
        return vertical_acc
    if kind == TAKE_OFF and height_m < limits[SLOW_FROM]:
        vertical_mps, vertical_acc = limits[TAKEOFF_SPEED], limits[TAKEOFF_SPEED] / limits[TAKEOFF_RAMP]
        here[2] = state[POSITION, 2]
    vertical_mps = min(vertical_mps, _vertical_speed(here, order, limits, vertical_acc))
    level_mps = _level_speed(here, order, limits)

    speed, distance_m = math.hypot(velocity[0], velocity[1]), math.hypot(x, y)
    aligned = velocity[0] * x + velocity[1] * y >= ALIGNED_COSINE * speed * distance_m
    if aligned or speed <= 0.2 or distance_m <= order[HOW, RADIUS]:
        state[STRAIGHT_SPEED, 0] = level_mps
    else:
        # In a turn it never speeds up, and steers for a point a little way along the new leg.
        level_mps = min(level_mps, state[STRAIGHT_SPEED, 0])
        leg_x = order[TARGET, 0] - order[BEFORE, 0]
        leg_y = order[TARGET, 1] - order[BEFORE, 1]
        leg_z = order[TARGET, 2] - order[BEFORE, 2]
        leg_m = math.sqrt(leg_x**2 + leg_y**2 + leg_z**2)
        if leg_m > 1e-3:
            left_m = (x * leg_x + y * leg_y + z * leg_z) / leg_m
            off_squared = x * x + y * y + z * z - left_m**2
            ahead_m = math.sqrt(max(max(order[HOW, RADIUS], LOOK_AHEAD_M) ** 2 - off_squared, 0.0))
            back = (left_m - ahead_m) / leg_m
            x, y, z = x - back * leg_x, y - back * leg_y, z - back * leg_z

    if kind == LAND:
        z = 0.0
    level_m = max(math.hypot(x, y), 1e-9)
    per_s = math.hypot(level_mps, vertical_mps) / math.hypot(level_m, z)
    # Whichever limit binds slows both axes, so that the leg stays straight; but not near the end of either.
    if per_s * level_m > level_mps and per_s * level_m >= 0.5:
        per_s = level_mps / level_m
    if per_s * abs(z) > vertical_mps and per_s * abs(z) >= 0.5:
        per_s = vertical_mps / abs(z)
    level_per_s = min(per_s, level_mps / level_m)
    wanted[0], wanted[1] = x * level_per_s, y * level_per_s
    wanted[2] = min(max(z * per_s, -vertical_mps), vertical_mps)
    if kind == LAND:
        high = min(
            max((height_m - limits[SLOW_AT]) / max(limits[SLOW_FROM] - limits[SLOW_AT], 0.1), 0.0), 1.0
        )
        sink_mps = limits[LAND_SPEED] + high * (limits[DESCENT] - limits[LAND_SPEED])
        wanted[2] = -(limits[CRAWL_SPEED] if height_m <= limits[CRAWL_AT] else sink_mps)
    return vertical_acc


@kernel
def _ramp(gap: float, rate: float, max_rate: float, slew: float, step_s: float) -> float:
    """The next rate of something that closes `gap` and stops, within `max_rate` and `slew`."""
    stoppable = math.sqrt(2 * slew * abs(gap) + (slew * step_s) ** 2) - slew * step_s
    goal = math.copysign(min(max_rate, stoppable), gap)
    return rate + min(max(goal - rate, -slew * step_s), slew * step_s)


@kernel
def _move_reference(state: Floats, wanted: Floats, vertical_acc: float, limits: Floats) -> None:
    position, velocity, acceleration = state[REF_POSITION], state[REF_VELOCITY], state[REF_ACCELERATION]
    lag_x, lag_y = position[0] - state[POSITION, 0], position[1] - state[POSITION, 1]
    step_s, jerk = STEP_S, limits[JERK]
    if lag_x * velocity[0] + lag_y * velocity[1] >= 0:
        step_s *= max(1 - math.hypot(lag_x, lag_y) / limits[MAX_LAG], 0.0)

    # All axes reach their new velocity together: the slowest sets the time, and the others ease off.
    shared_s = 0.0
    for easing in (False, True):
        for axis in range(3):
            gap, now = wanted[axis] - velocity[axis], acceleration[axis]
            sign = math.copysign(1.0, gap - now * abs(now) / (2 * jerk))
            area = max(jerk * sign * gap + now * now / 2, 1e-12)
            peak = min(vertical_acc if axis == 2 else limits[ACC_LEVEL], math.sqrt(area))
            if not easing:
                shared_s = max(shared_s, (peak - sign * now + area / peak) / jerk)
                continue
            half = (sign * now + jerk * shared_s) / 2
            peak = min(
                peak, max(half - math.sqrt(max(half * half - area, 0.0)), abs(now) if gap * now > 0 else 0.0)
            )
            acceleration[axis] = _ramp(gap, now, peak, jerk, step_s)
            velocity[axis] += acceleration[axis] * step_s
            position[axis] += velocity[axis] * step_s


@kernel
def _move_body(state: Floats, limits: Floats, push: Floats) -> None:
    for axis in range(3):
        error = POSITION_P[axis] * (state[REF_POSITION, axis] - state[POSITION, axis])
        error += state[REF_VELOCITY, axis] - state[VELOCITY, axis]
        push[axis] = state[REF_ACCELERATION, axis] + VELOCITY_P[axis] * error + state[INTEGRAL, axis]
        push[axis] -= VELOCITY_D[axis] * state[ACCELERATION, axis]
        state[INTEGRAL, axis] += VELOCITY_I[axis] * error * STEP_S
        state[INTEGRAL, axis] = min(max(state[INTEGRAL, axis], -GRAVITY), GRAVITY)
    drifting = min(state[POSITION, 2] - limits[GROUND], 1.0)
    share = min(
        GRAVITY * math.tan(math.radians(limits[TILT_DEG])) / max(math.hypot(push[0], push[1]), 1e-9), 1.0
    )
    for axis in range(3):
        goal = push[axis] * share if axis < 2 else min(max(push[axis], -0.75 * GRAVITY), GRAVITY)
        state[THRUST, axis] += (goal - state[THRUST, axis]) * STEP_S / THRUST_LAG_S[axis]
        thrust, wind = state[THRUST, axis], 0.0
        if axis < 2:
            # The tilt is chosen for a hover's thrust, so a climb pushes harder sideways too.
            thrust, wind = thrust * (1 + state[THRUST, 2] / GRAVITY), -limits[FROM_EAST + axis]
        state[ACCELERATION, axis] = thrust - limits[DRAG] * (state[VELOCITY, axis] - wind)
        state[VELOCITY, axis] += state[ACCELERATION, axis] * STEP_S
        state[POSITION, axis] += (state[VELOCITY, axis] + drifting * state[DRIFT, axis]) * STEP_S
    if state[POSITION, 2] <= limits[GROUND]:
        state[POSITION, 2] = limits[GROUND]
        state[VELOCITY] = 0.0
        state[INTEGRAL] = 0.0


@kernel
def _turn(state: Floats, order: Floats, kind: int, limits: Floats) -> None:
    x, y = order[TARGET, 0] - state[POSITION, 0], order[TARGET, 1] - state[POSITION, 1]
    if not math.isnan(order[HOW, YAW]):
        state[HEADING, YAW_GOAL] = order[HOW, YAW]
    elif kind == FLY and math.hypot(x, y) > order[HOW, RADIUS]:
        state[HEADING, YAW_GOAL] = math.atan2(x, y)
    gap = (state[HEADING, YAW_GOAL] - state[HEADING, REF_YAW] + math.pi) % math.tau - math.pi
    max_rate, slew = math.radians(limits[YAW_RATE_DEG]), math.radians(limits[YAW_ACC_DEG])
    state[HEADING, YAW_RATE] = _ramp(gap, state[HEADING, YAW_RATE], max_rate, slew, STEP_S)
    state[HEADING, REF_YAW] += state[HEADING, YAW_RATE] * STEP_S
    state[ATTITUDE, 2] += (state[HEADING, REF_YAW] - state[ATTITUDE, 2]) * STEP_S / YAW_LAG_S


@kernel
def fly(state: Floats, order: Floats, kind: int, limits: Floats, noise: Floats, steps: int) -> None:
    """Advance by `steps` of STEP_S. `noise` is three standard normal draws. Yaw is left unwrapped."""
    kept = math.exp(-steps * STEP_S / DRIFT_S)
    for axis in range(3):
        state[DRIFT, axis] = (
            kept * state[DRIFT, axis] + math.sqrt(1 - kept**2) * DRIFT_MPS[axis] * noise[axis]
        )
    scratch = np.empty(3)
    for _ in range(steps):
        vertical_acc = _wanted_velocity(state, order, kind, limits, scratch)
        _move_reference(state, scratch, vertical_acc, limits)
        _move_body(state, limits, scratch)
        _turn(state, order, kind, limits)
    sine, cosine = math.sin(state[ATTITUDE, 2]), math.cos(state[ATTITUDE, 2])
    forward = state[THRUST, 0] * sine + state[THRUST, 1] * cosine
    right = state[THRUST, 0] * cosine - state[THRUST, 1] * sine
    state[ATTITUDE, 0] = math.atan2(right, math.hypot(forward, GRAVITY))
    state[ATTITUDE, 1] = -math.atan2(forward, GRAVITY)
